package nb

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/janpfeifer/gonb/gonbui"
	"github.com/janpfeifer/gonb/gonbui/dom"
	"github.com/janpfeifer/gonb/gonbui/widgets"
)

// Slider shows a slider and what view returns for its value. It ends, and takes the slider
// away, at its Done button, at Stop, or when left alone for limit, so that Run All ends too.
func Slider(lowest, highest, start int, limit time.Duration, view func(value int) any) {
	panel, controls := dom.CreateTransientDiv(), gonbui.UniqueId()
	// Without the attribute, JupyterLab takes the arrow keys to move between cells.
	dom.Append(panel, fmt.Sprintf(`<div id="%s" data-lm-suppress-shortcuts="true"></div>`, controls))
	slider := widgets.Slider(lowest, highest, start).AppendTo(controls).Done()
	moved, pressed := slider.Listen().LatestOnly(), widgets.Button("Done").AppendTo(controls).Done().Listen()
	// Or a click gives the focus to the cell.
	dom.TransientJavascript(fmt.Sprintf(`document.getElementById(%q).addEventListener("click", event => event.target.focus())`, slider.HtmlId()))

	stopped, release := signal.NotifyContext(context.Background(), os.Interrupt)
	defer release()
	defer Show("The slider has stopped. Run the cell again to use it.")
	defer dom.Remove(controls)
	for id, value := gonbui.UniqueId(), start; ; {
		show(id, view(value))
		select {
		case value = <-moved.C:
		case <-pressed.C:
			return
		case <-stopped.Done():
			return
		case <-time.After(limit):
			return
		}
	}
}
