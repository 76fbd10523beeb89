package nb

import (
	"time"

	"github.com/janpfeifer/gonb/gonbui"
	"github.com/janpfeifer/gonb/gonbui/widgets"
)

// Slider shows a slider and what view returns for its value. It ends when its
// Done button is pressed or after the time limit, so that Run All ends too.
func Slider(lowest, highest, start int, limit time.Duration, view func(value int) any) {
	slider, done := widgets.Slider(lowest, highest, start).Done(), widgets.Button("Done").Done()
	moved, pressed := slider.Listen().LatestOnly(), done.Listen()
	id, timeUp := gonbui.UniqueId(), time.After(limit)
	defer Show("The slider has stopped. Run the cell again to use it.")
	for value := start; ; {
		show(id, view(value))
		select {
		case value = <-moved.C:
		case <-pressed.C:
			return
		case <-timeUp:
			return
		}
	}
}
