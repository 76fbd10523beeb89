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
)

const schemaPath = "#/components/schemas/"

// everyRequest is what any verb takes besides its own fields.
type everyRequest struct {
	Changes []change         `json:"changes,omitempty" maxItems:"32" doc:"These apply to the model for this request alone."`
	Steer   []verbs.Steering `json:"steer,omitempty" maxItems:"8" doc:"These directions do too, after the changes."`
}

func newOpenAPI() *huma.OpenAPI {
	schemas := huma.NewMapRegistry(schemaPath, func(t reflect.Type, hint string) string {
		for t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		name, home := huma.DefaultSchemaNamer(t, hint), path.Base(t.PkgPath())
		if slices.Contains([]string{".", "explorer", "verbs"}, home) {
			return name
		}
		return casing.Camel(home) + name // Several packages have a Request, a Token or a Memory.
	})
	return &huma.OpenAPI{
		OpenAPI: "3.1.0", Info: &huma.Info{Title: "yatbox", Version: "1"}, Security: []map[string][]string{{"token": {}}},
		Components: &huma.Components{Schemas: schemas, SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}},
	}
}

// describeVerb adds a verb to the API. It returns the schema of its requests, and their defaults as JSON.
func describeVerb(api *huma.OpenAPI, job string, verb verbs.Verb) (*huma.Schema, []byte) {
	schemas, hint := api.Components.Schemas, casing.Camel(verb.Name)
	request, defaults := huma.SchemaFromType(schemas, verb.Request), map[string]any{}
	maps.Copy(request.Properties, huma.SchemaFromType(schemas, reflect.TypeFor[everyRequest]()).Properties)
	request = object(request.Properties, request.Required)
	for name, property := range request.Properties {
		if property.Default != nil {
			defaults[name] = property.Default
		}
	}
	content := func(schema *huma.Schema) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{jsonType: {Schema: schema}}
	}
	operation := &huma.Operation{
		OperationID: verb.Name, Method: http.MethodPost, Path: "/api/" + verb.Name, Summary: verb.Summary, Tags: []string{job},
		RequestBody: &huma.RequestBody{Content: content(request)},
		Responses: map[string]*huma.Response{
			"200":     {Description: "The result.", Content: content(schemas.Schema(verb.Result, true, hint))},
			"default": {Description: "A refusal.", Content: content(schemas.Schema(reflect.TypeFor[failure](), true, ""))},
		},
	}
	answers := operation.Responses["200"].Content
	switch result := answers[jsonType].Schema; {
	case verb.Result == reflect.TypeFor[download]():
		delete(answers, jsonType)
		answers[fileType] = &huma.MediaType{}
	case verb.Name == "intervene":
		result.OneOf = []*huma.Schema{schemas.Schema(reflect.TypeFor[circuit.Patching](), true, ""), schemas.Schema(reflect.TypeFor[circuit.Ablation](), true, "")}
	case request.Properties["stream"] != nil:
		answers[linesType] = answers[jsonType]
	}
	if files := slices.Sorted(maps.Keys(filesOf(verb.Request))); len(files) > 0 {
		about := "Answer with the file that this flag of the command writes: " + strings.Join(files, " or ") + "."
		operation.Parameters = []*huma.Param{{Name: "file", In: "query", Description: about, Schema: &huma.Schema{Type: huma.TypeString}}}
		answers[fileType] = &huma.MediaType{}
	}
	api.AddOperation(operation)
	encoded, _ := json.Marshal(defaults) // They are numbers and strings.
	return request, encoded
}

// object makes a schema anew, since huma goes by the fields that one had at first.
func object(properties map[string]*huma.Schema, required []string) *huma.Schema {
	schema := &huma.Schema{Type: huma.TypeObject, Properties: properties, Required: required, AdditionalProperties: false}
	schema.PrecomputeMessages()
	return schema
}

// describeNulls corrects what huma assumes: a pointer to a struct can be null, and a list never is.
func describeNulls(api *huma.OpenAPI, routes map[string]route) {
	schemas := api.Components.Schemas
	for name, schema := range schemas.Map() {
		for _, field := range reflect.VisibleFields(schemas.TypeFromRef(schemaPath + name)) {
			key := field.Tag.Get("json") // With omitempty it is no property's name, and the field is never null.
			if property := schema.Properties[key]; property != nil && property.Ref != "" && field.Type.Kind() == reflect.Pointer {
				schema.Properties[key] = &huma.Schema{AnyOf: []*huma.Schema{property, {Type: "null", Enum: []any{nil}}}}
			} else if field.Type == reflect.TypeFor[*circuit.Answer]() { // The graph behind a slot has none.
				answer := huma.SchemaFromType(schemas, field.Type).Properties
				*schema = *object(schema.Properties, slices.DeleteFunc(schema.Required, func(name string) bool { return answer[name] != nil }))
			}
		}
		neverNullLists(schema)
	}
	for _, route := range routes {
		neverNullLists(route.schema)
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
	if huma.Validate(api.Components.Schemas, schema, huma.NewPathBuffer(nil, 0), huma.ModeWriteToServer, fields, &result); len(result.Errors) == 0 {
		return nil
	}
	fault, _ := errors.AsType[*huma.ErrorDetail](result.Errors[0])
	if _, limit, past := strings.Cut(fault.Message, " <= "); past {
		return refuse(http.StatusRequestEntityTooLarge, "the field %q is too large; the explorer takes at most %s", fault.Location, limit)
	}
	return fmt.Errorf("%s: %s; see /openapi.json", cmp.Or(fault.Location, "the request"), fault.Message)
}
