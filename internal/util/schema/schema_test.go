package schema

import "testing"

func TestASchemaHasNothingThatAStrictProviderRefuses(t *testing.T) {
	type step struct {
		Tries *int64 `json:"tries,omitempty"`
	}
	type plan struct {
		Steps []step `json:"steps" doc:"In order."`
		Inner *plan  `json:"inner,omitempty" hidden:"true"`
	}
	const steps = `"properties":{"steps":{"description":"In order.","items":{"additionalProperties":false,` +
		`"properties":{"tries":{"type":"integer"}},"type":"object"},"type":"array"}},` +
		`"required":["steps"],"type":"object"}`
	for want, got := range map[string][]byte{
		`{"additionalProperties":false,` + steps: Strict[plan](),
		`{` + steps:                              Lenient[plan](),
		`{"type":"object","properties":{}}`:      Lenient[struct{}](),
	} {
		if string(got) != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
