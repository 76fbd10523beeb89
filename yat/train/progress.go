package train

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
)

// Progress is how far a run has come.
type Progress struct {
	Backend     *backend.Backend
	Step, Steps int
	// Losses is the training loss of each step that this run has taken.
	Losses []float32
	// Curve also has those of the run that this one resumes.
	Curve Curve
	// Model is the model before this run's first step.
	Model *yat.Model
	// Batch and Precision are those that the run takes, whether given or chosen for the device.
	Batch     int
	Precision Precision
	// Remaining is how long the other steps should take. It is 0 until a second's worth has been timed.
	Remaining time.Duration
}

// A Curve is the training loss of consecutive steps.
type Curve struct {
	// Skipped is how many steps came before them. It is 0, unless a checkpoint that kept no losses was resumed.
	Skipped int
	Losses  []float32
}

// CSV returns the curve as a table, given the tokens in a step. Steps count from 1.
func (c Curve) CSV(stepTokens int) io.Reader {
	var table strings.Builder
	table.WriteString("step,tokens,loss\n")
	for i, loss := range c.Losses {
		step := c.Skipped + i + 1
		fmt.Fprintf(&table, "%d,%d,%g\n", step, step*stepTokens, loss)
	}
	return strings.NewReader(table.String())
}

// A pace times steps. It leaves out the first few, which wait for the compiler.
type pace struct {
	from    int
	began   time.Time
	perStep time.Duration
}

func (p *pace) remaining(step, steps int) time.Duration {
	if p.began.IsZero() {
		p.from = step
		p.began = time.Now()
		return 0
	}
	elapsed := time.Since(p.began)
	p.perStep = elapsed / time.Duration(step-p.from)
	if elapsed < time.Second {
		return 0
	}
	return p.perStep * time.Duration(steps-step)
}
