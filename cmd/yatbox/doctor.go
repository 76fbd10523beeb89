package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/yat/backend"
)

type doctorCommand struct{}

type diagnosis struct {
	Auto     backend.Name `json:"auto"`
	Backends []finding    `json:"backends"`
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
	return text.String() + "auto takes " + string(d.Auto)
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
		d.Backends, d.Auto = append(d.Backends, finding{name, true, started.Advice}), cmp.Or(d.Auto, name)
	}
	return s.print(d, nil)
}
