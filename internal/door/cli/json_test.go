package cli

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"testing"
)

func randomJSON(r *rand.Rand, depth int) any {
	texts := []string{"", `"`, `\`, `\"`, `a,b:{[]}`, "<é>\n東京"}
	kind := r.IntN(6)
	switch {
	case kind == 0:
		return []any{nil, true, -1.5e30, 7}[r.IntN(4)]
	case kind == 1 || depth == 0:
		return texts[r.IntN(len(texts))] + texts[r.IntN(len(texts))]
	case kind < 4:
		list := []any{}
		for range r.IntN(4) {
			list = append(list, randomJSON(r, depth-1))
		}
		return list
	}
	object := map[string]any{}
	for range r.IntN(4) {
		object[texts[r.IntN(len(texts))]] = randomJSON(r, depth-1)
	}
	return object
}

func TestAListPrintedInPagesIsWhatTheStandardEncoderPrints(t *testing.T) {
	t.Parallel()
	type head struct {
		Filter *string `json:"filter"`
	}
	r := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		rows := []any{}
		for range r.IntN(5) {
			rows = append(rows, randomJSON(r, 4))
		}
		var got, want bytes.Buffer
		cut := r.IntN(len(rows) + 1)
		err := printJSONList(&got, head{}, "rows", func(yield func([]any, error) bool) {
			_ = yield(rows[:cut], nil) && yield(rows[cut:], nil)
		})
		if err != nil {
			t.Fatal(err)
		}

		encoder := json.NewEncoder(&want)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(struct {
			head
			Rows  []any `json:"rows"`
			Count int   `json:"count"`
		}{Rows: rows, Count: len(rows)})
		if err != nil || got.String() != want.String() {
			t.Fatalf("got\n%s\nwant\n%s\n%v", &got, &want, err)
		}
	}
}
