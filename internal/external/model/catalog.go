package model

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/util/plain"
)

// maxListed is how many of a provider's models an error names. A router has hundreds.
const maxListed = 40

type listedModel struct {
	ID string `json:"id"`
}

// CheckOffered refuses a model that the provider does not offer, with the names of those that it does.
// If the provider has no list or cannot be reached, the model passes, and the first request decides.
func (p Provider) CheckOffered(ctx context.Context, model string) error {
	names, _ := p.models(ctx)
	// OpenRouter lists no variant such as ":nitro", and Ollama adds ":latest" to a name that has no tag.
	base, _, _ := strings.Cut(model, ":")
	listed := slices.ContainsFunc(names, func(name string) bool {
		return name == model || name == base || name == model+":latest"
	})
	if listed || len(names) == 0 {
		return nil
	}
	// An alias is in no list, but the provider resolves it.
	alias, _ := getJSON[listedModel](ctx, p, p.url("/models/"+url.PathEscape(model)))
	if alias.ID != "" {
		return nil
	}
	return fmt.Errorf("the provider %s has no model %.200q; %s", p.Name, model, p.offer(names, model))
}

// models returns the names in the provider's list of models.
func (p Provider) models(ctx context.Context) ([]string, error) {
	if err := p.check(); err != nil {
		return nil, err
	}
	path := "/models"
	if p.API == Anthropic {
		path += "?limit=1000"
	}
	list, err := getJSON[struct{ Data []listedModel }](ctx, p, p.url(path))
	var names []string
	for _, m := range list.Data {
		names = append(names, strings.TrimPrefix(m.ID, "models/")) // Gemini lists its names with that prefix.
	}
	return names, err
}

// offer returns the advice to use one of a provider's models. Those whose names begin most like
// the one that was asked for come first.
func (p Provider) offer(names []string, asked string) string {
	likeness := func(name string) (n int) {
		for n < min(len(name), len(asked)) && name[n] == asked[n] {
			n++
		}
		return n
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(likeness(b)-likeness(a), strings.Compare(a, b)) })
	var shown []string
	for _, name := range names[:min(len(names), maxListed)] {
		shown = append(shown, plain.Cut(p.sanitize(p.Name+"/"+name), 100))
	}
	advice := "use one of " + strings.Join(shown, ", ")
	more := len(names) - len(shown)
	if more > 0 {
		advice += fmt.Sprintf(", or of %d more", more)
	}
	return advice
}
