package explorer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/casing"
	"github.com/yatbox/yatbox/internal/verbs"
	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/yat"
)

const schemaPath = "#/components/schemas/"

// everyRequest is what any verb takes besides its own fields.
type everyRequest struct {
	Changes []change `json:"changes,omitempty" maxItems:"32" doc:"These apply to the model for this request alone."`

	Steer []verbs.Steering `json:"steer,omitempty" maxItems:"8" doc:"These directions do too, after the changes."`

	Remove []verbs.Removal `json:"remove,omitempty" maxItems:"8" doc:"These leave the stream, before any steering."`

	Base bool `json:"base,omitempty" doc:"Ask the model of serve --base, in the served model's chat template."`
}

func newOpenAPI() *huma.OpenAPI {
	schemas := huma.NewMapRegistry(schemaPath, func(t reflect.Type, hint string) string {
		for t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		name := huma.DefaultSchemaNamer(t, hint)
		home := path.Base(t.PkgPath())
		if slices.Contains([]string{".", "explorer", "verbs"}, home) {
			return name
		}
		return casing.Camel(home) + name // Several packages have a Request, a Token or a Memory.
	})
	schemas.RegisterTypeAlias(reflect.TypeFor[yat.Tensor](), reflect.TypeFor[[][]float32]())
	return &huma.OpenAPI{
		OpenAPI:  "3.1.0",
		Info:     &huma.Info{Title: "yatbox", Version: "1"},
		Security: []map[string][]string{{"token": {}}},
		Components: &huma.Components{
			Schemas:         schemas,
			SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
		},
	}
}

// describeVerb adds a verb to the API, and returns its route.
func describeVerb(api *huma.OpenAPI, job string, verb verbs.Verb) route {
	schemas := api.Components.Schemas
	request := huma.SchemaFromType(schemas, verb.Request)
	maps.Copy(request.Properties, huma.SchemaFromType(schemas, reflect.TypeFor[everyRequest]()).Properties)
	request = object(request.Properties, request.Required)

	answers := describeResult(schemas, verb)
	if request.Properties["stream"] != nil {
		answers[linesType] = answers[jsonType]
	}
	failed := schemas.Schema(reflect.TypeFor[failure](), true, "")
	operation := &huma.Operation{
		OperationID: verb.Name,
		Method:      http.MethodPost,
		Path:        "/api/" + verb.Name,
		Summary:     verb.Summary,
		Description: verb.Details,
		Tags:        []string{job},
		RequestBody: &huma.RequestBody{Content: asJSON(request)},
		Responses: map[string]*huma.Response{
			"200":     {Description: "The result.", Content: answers},
			"default": {Description: "An error.", Content: asJSON(failed)},
		},
	}
	if files := slices.Sorted(maps.Keys(filesOf(verb.Request))); len(files) > 0 {
		operation.Parameters = []*huma.Param{{
			Name:        "file",
			In:          "query",
			Description: "Answer with the file that this flag writes: " + strings.Join(files, " or ") + ".",
			Schema:      &huma.Schema{Type: huma.TypeString},
		}}
		answers[fileType] = &huma.MediaType{}
	}
	api.AddOperation(operation)
	return route{Verb: verb, schema: request, defaults: defaultsOf(request)}
}

func describeResult(schemas huma.Registry, verb verbs.Verb) map[string]*huma.MediaType {
	if verb.Result == reflect.TypeFor[download]() {
		return map[string]*huma.MediaType{fileType: {}}
	}
	result := schemas.Schema(verb.Result, true, casing.Camel(verb.Name))
	for _, kind := range verb.Gives {
		result.OneOf = append(result.OneOf, schemas.Schema(kind, true, ""))
	}
	return asJSON(result)
}

func asJSON(schema *huma.Schema) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{jsonType: {Schema: schema}}
}

// defaultsOf returns the JSON of a request that has every default value.
func defaultsOf(request *huma.Schema) []byte {
	defaults := map[string]any{}
	for name, property := range request.Properties {
		if property.Default != nil {
			defaults[name] = property.Default
		}
	}
	encoded, _ := json.Marshal(defaults) // They are numbers and strings.
	return encoded
}

// object makes a new schema. One can't be changed in place, since huma caches messages about its fields.
func object(properties map[string]*huma.Schema, required []string) *huma.Schema {
	schema := &huma.Schema{
		Type: huma.TypeObject, Properties: properties, Required: required, AdditionalProperties: false,
	}
	schema.PrecomputeMessages()
	return schema
}

// correctSchemas mends what huma can't see from the types, or assumes wrongly.
func correctSchemas(api *huma.OpenAPI, routes map[string]route) {
	schemas := api.Components.Schemas
	for name, schema := range schemas.Map() {
		goType := schemas.TypeFromRef(schemaPath + name)
		if goType == reflect.TypeFor[yat.Edit]() { // An edit with no position applies everywhere.
			makeOptional(schema, "position")
		}
		for _, field := range reflect.VisibleFields(goType) {
			allowNull(schema, field)
			if field.Anonymous && field.Type == reflect.TypeFor[*circuit.Answer]() { // A slot's graph has no answer.
				answer := huma.SchemaFromType(schemas, field.Type)
				makeOptional(schema, slices.Collect(maps.Keys(answer.Properties))...)
			}
		}
		neverNullLists(schema)
	}
	for _, route := range routes {
		neverNullLists(route.schema)
	}
}

func makeOptional(schema *huma.Schema, names ...string) {
	required := slices.DeleteFunc(schema.Required, func(name string) bool { return slices.Contains(names, name) })
	*schema = *object(schema.Properties, required)
}

// allowNull lets a field be null if it is a pointer to a struct.
func allowNull(schema *huma.Schema, field reflect.StructField) {
	key := field.Tag.Get("json") // With omitempty this is no property's name, and the field is never null.
	property := schema.Properties[key]
	if property != nil && property.Ref != "" && field.Type.Kind() == reflect.Pointer {
		schema.Properties[key] = &huma.Schema{AnyOf: []*huma.Schema{property, {Type: "null", Enum: []any{nil}}}}
	}
}

func neverNullLists(schema *huma.Schema) {
	if schema.Items != nil {
		schema.Nullable = false
		neverNullLists(schema.Items)
	}
	for _, property := range schema.Properties {
		neverNullLists(property)
	}
}

// validate refuses unknown fields too, since a misspelt one would silently get the default's answer.
func validate(api *huma.OpenAPI, schema *huma.Schema, fields map[string]any) error {
	var result huma.ValidateResult
	huma.Validate(api.Components.Schemas, schema, huma.NewPathBuffer(nil, 0), huma.ModeWriteToServer, fields, &result)
	if len(result.Errors) == 0 {
		return nil
	}
	first, _ := errors.AsType[*huma.ErrorDetail](result.Errors[0])
	if _, limit, tooLarge := strings.Cut(first.Message, " <= "); tooLarge {
		return refuse(http.StatusRequestEntityTooLarge,
			"the field %q is too large; the explorer takes at most %s", first.Location, limit)
	}
	return fmt.Errorf("%s: %s; see /openapi.json", cmp.Or(first.Location, "the request"), first.Message)
}
