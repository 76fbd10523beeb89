package explorer

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"html/template"
	"path"
	"regexp"

	"github.com/yatbox/yatbox/whitebox"
)

// Page returns one HTML file in which to browse and search a catalogue, with the explorer's
// cards. It needs no server and no network. The names say what the catalogue was made from.
func Page(catalogue *whitebox.Catalogue, modelName, corpusName string) ([]byte, error) {
	modules := map[string]string{}
	base, baseErr := assets.ReadFile("web/base.css")
	slots, slotsErr := assets.ReadFile("web/slots/slots.css")
	page, pageErr := template.ParseFS(assets, "web/saved.html")
	if err := errors.Join(baseErr, slotsErr, pageErr, inline("web/saved.js", modules)); err != nil {
		return nil, err
	}
	importMap, err := json.Marshal(map[string]any{"imports": modules})
	if err != nil {
		return nil, err
	}
	// A map, because the template would print a catalogue by its String method.
	data := map[string]any{
		"model": modelName, "corpus": corpusName,
		"layer": catalogue.Layer, "tokens": catalogue.Tokens, "slots": catalogue.Cards,
	}
	style := "<style>" + string(base) + string(slots) + "</style>"
	var out bytes.Buffer
	err = page.Execute(&out, map[string]any{
		"Data": data,
		"Head": template.HTML(style + `<script type="importmap">` + string(importMap) + "</script>"),
	})
	return out.Bytes(), err
}

var relativeImport = regexp.MustCompile(`from "(\.[^"]+)"`)

// inline adds a module and those that it imports to an import map, as data URLs.
// Such a URL has no folder, so each import is renamed to its key in the map.
func inline(name string, modules map[string]string) error {
	if _, seen := modules[name]; seen {
		return nil
	}
	modules[name] = ""
	source, err := assets.ReadFile(name)
	source = relativeImport.ReplaceAllFunc(source, func(statement []byte) []byte {
		imported := path.Join(path.Dir(name), string(relativeImport.FindSubmatch(statement)[1]))
		err = errors.Join(err, inline(imported, modules))
		return []byte(`from "` + imported + `"`)
	})
	modules[name] = "data:text/javascript;charset=utf-8;base64," + base64.StdEncoding.EncodeToString(source)
	return err
}
