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

// keepKeys hides a slider's keys from JupyterLab, which would take them to move between cells.
const keepKeys = `(slider => {
	slider.addEventListener("click", () => slider.focus());
	window.addEventListener("keydown", event => {
		if (event.target === slider && /^(Arrow|Page|Home|End)/.test(event.key)) event.stopImmediatePropagation();
	}, true);
})(document.getElementById(%q))`

// Slider shows a slider and what view returns for its value. It ends, and takes the slider
// away, at its Done button, at Stop, or when left alone for limit, so that Run All ends too.
func Slider(lowest, highest, start int, limit time.Duration, view func(value int) any) {
	panel, controls := dom.CreateTransientDiv(), gonbui.UniqueId()
	dom.Append(panel, fmt.Sprintf(`<div id="%s"></div>`, controls))
	slider := widgets.Slider(lowest, highest, start).AppendTo(controls).Done()
	moved, pressed := slider.Listen().LatestOnly(), widgets.Button("Done").AppendTo(controls).Done().Listen()
	dom.TransientJavascript(fmt.Sprintf(keepKeys, slider.HtmlId()))

	stopped, release := signal.NotifyContext(context.Background(), os.Interrupt)
	defer release()
	defer Show("The slider has stopped. Run the cell again to use it.")
	defer dom.Remove(controls)
	for id, value := gonbui.UniqueId(), start; ; {
		display(id, view(value))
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
