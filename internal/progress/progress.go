// Package progress shows how far long work has come: as a bar on a terminal, and
// as a few plain lines anywhere else.
package progress

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// A Meter follows one kind of work. It is safe for concurrent use.
type Meter struct {
	To   io.Writer
	What string
	// Bytes says that the counts are sizes.
	Bytes bool

	mutex       sync.Mutex
	bar         *progressbar.ProgressBar
	done, total int64
	told        time.Time
	lines       int
}

// logInterval is how soon a log hears of work that advances.
const logInterval = 5 * time.Second

// Set reports that done of total are done. A total of 0 is unknown. A new total,
// or a smaller count, starts the meter again.
func (m *Meter) Set(done, total int64) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	total = max(total, 0)
	if m.told.IsZero() || total != m.total || done < m.done {
		m.clear()
		m.done, m.total = 0, total
		m.told = time.Now()
	}
	if file, ok := m.To.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		m.draw(done)
	} else {
		m.log(done)
	}
	m.done = done
}

func (m *Meter) draw(done int64) {
	if m.bar == nil {
		total := m.total
		if total == 0 {
			total = -1 // A spinner.
		}
		m.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(m.To),
			progressbar.OptionSetDescription(m.What),
			progressbar.OptionShowCount(),
			progressbar.OptionShowBytes(m.Bytes),
			progressbar.OptionSetWidth(20),
			progressbar.OptionSetSpinnerChangeInterval(0),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionClearOnFinish())
	}
	_ = m.bar.Set64(done)
}

// log writes a line for each tenth, and when it has been silent for a while.
func (m *Meter) log(done int64) {
	silent := time.Since(m.told)
	overdue := silent >= logInterval && (m.lines == 0 || silent >= 6*logInterval)
	switch {
	case m.done == 0 && done == m.total && silent < time.Second:
		return // It was over before there was anything to tell.
	case m.total > 0 && (10*done/m.total > 10*m.done/m.total || overdue):
		fmt.Fprintf(m.To, "%s: %s of %s\n", m.What, m.format(done), m.format(m.total))
	case m.total == 0 && silent >= logInterval:
		fmt.Fprintf(m.To, "%s: %s so far\n", m.What, m.format(done))
	default:
		return
	}
	m.told = time.Now()
	m.lines++
}

func (m *Meter) format(count int64) string {
	if m.Bytes {
		return fmt.Sprintf("%.1f MB", float64(count)/1e6)
	}
	return strconv.FormatInt(count, 10)
}

// Clear takes the bar off the screen, until the next [Meter.Set].
func (m *Meter) Clear() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.clear()
}

func (m *Meter) clear() {
	if m.bar != nil && !m.bar.IsFinished() {
		_ = m.bar.Clear()
	}
	m.bar = nil
}
