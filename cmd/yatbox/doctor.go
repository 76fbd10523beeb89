package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/yat/backend"
)

type doctorCommand struct{}

type diagnosis struct {
	Auto        backend.Name `json:"auto"`
	Why         string       `json:"why"`
	Training    backend.Name `json:"training"`
	WhyTraining string       `json:"why_training"`
	Backends    []finding    `json:"backends"`
}

type finding struct {
	Name   backend.Name `json:"name"`
	Works  bool         `json:"works"`
	Advice string       `json:"advice,omitempty"`
}

func (d diagnosis) String() string {
	var text strings.Builder
	for _, f := range d.Backends {
		verdict := f.Advice
		if f.Works {
			verdict = strings.TrimSuffix("works; "+f.Advice, "; ")
		}
		fmt.Fprintf(&text, "%-9s %s\n", f.Name, verdict)
	}
	fmt.Fprintf(&text, "auto takes %s: %s\n", d.Auto, d.Why)
	fmt.Fprintf(&text, "for training it takes %s: %s", d.Training, d.WhyTraining)
	return text.String()
}

// choice is what auto takes of the backends that were found to work, and why.
func (d diagnosis) choice(training bool) (backend.Name, string) {
	order, why := backend.Preference(training)
	first := slices.IndexFunc(order, func(name backend.Name) bool {
		return slices.ContainsFunc(d.Backends, func(f finding) bool { return f.Name == name && f.Works })
	})
	switch first {
	case 0:
		why = "there is a GPU"
	case 2:
		why = "no other backend starts"
	}
	return order[first], why
}

func (c *doctorCommand) Run(s *session) error {
	asked, err := backend.Open(s.backend, backend.Options{})
	if err != nil {
		return err
	}
	asked.Finalize()
	var d diagnosis
	for _, name := range backend.Names() {
		started, err := backend.Open(name, backend.Options{})
		if err != nil {
			d.Backends = append(d.Backends, finding{name, false, errors.Unwrap(err).Error()})
			continue
		}
		started.Finalize()
		d.Backends = append(d.Backends, finding{name, true, started.Advice})
	}
	d.Auto, d.Why = d.choice(false)
	d.Training, d.WhyTraining = d.choice(true)
	return s.print(d, nil)
}
