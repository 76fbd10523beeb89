// Package nb is what the notebooks need of GoNB: showing results, and stopping on errors.
//
// Every cell is a process of its own. Declarations carry over to later cells
// but values don't, so a notebook saves what is costly and loads it again.
package nb

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/janpfeifer/gonb/gonbui"
	"github.com/janpfeifer/gonb/gonbui/protocol"

	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/whitebox/plot"
)

// Must returns value, or ends the cell with the error.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Check ends the cell if there is an error.
func Check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, show.Printable(err.Error()))
		os.Exit(1)
	}
}

// Show displays figures as images, plot's HTML as it is, and anything else as text.
func Show(results ...any) {
	for _, result := range results {
		display("", result)
	}
}

// display replaces whatever was last shown under the same id, unless that is empty.
func display(id string, result any) {
	content := map[protocol.MIMEType]any{}
	switch result := result.(type) {
	case *plot.Figure:
		content[protocol.MIMEImagePNG] = Must(result.PNG())
	case plot.HTML:
		content[protocol.MIMETextHTML] = string(result)
	default:
		content[protocol.MIMETextPlain] = show.Printable(fmt.Sprint(result))
	}
	if gonbui.IsNotebook {
		gonbui.SendData(&protocol.DisplayData{Data: content, DisplayID: id})
		gonbui.Sync() // Or the cell may end before its output is sent.
	}
}

// Path returns where a notebook keeps a file of its own: in the folder models beside it.
func Path(name string) string {
	Check(os.MkdirAll("models", 0o777))
	return filepath.Join("models", name)
}

// Budget returns full, or quick if $YATBOX_QUICK is set, as it is in CI.
func Budget(full, quick int) int {
	if os.Getenv("YATBOX_QUICK") != "" {
		return quick
	}
	return full
}
