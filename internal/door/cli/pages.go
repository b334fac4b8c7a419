package cli

import (
	"context"
	"iter"
	"math"
)

// pageSize balances the cost of a query against the memory of a page.
const pageSize = 500

// pages is a list, a page at a time.
type pages[T any] = iter.Seq2[[]T, error]

// paged lists up to limit rows, or all if limit is nil. It fetches each page while
// the one before is being printed.
func paged[T any](ctx context.Context, limit *int, fetch func(
	ctx context.Context, size int, cursor string,
) ([]T, string, error)) pages[T] {
	type page struct {
		rows []T
		err  error
	}
	return func(yield func([]T, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		fetched := make(chan page)
		go func() {
			defer close(fetched)
			left := math.MaxInt
			if limit != nil {
				left = *limit
			}
			for cursor := ""; ; {
				rows, next, err := fetch(ctx, min(left, pageSize), cursor)
				fetched <- page{rows, err}
				left, cursor = left-len(rows), next
				if left == 0 || cursor == "" || err != nil {
					return
				}
			}
		}()
		for p := range fetched {
			if !yield(p.rows, p.err) {
				break
			}
		}
		cancel()
		for range fetched { // Lets the fetcher finish.
			continue
		}
	}
}

// asOnePage joins the pages of a list.
func asOnePage[T any](list pages[T]) pages[T] {
	return func(yield func([]T, error) bool) {
		var all []T
		for page, err := range list {
			if err != nil {
				yield(nil, err)
				return
			}
			all = append(all, page...)
		}
		yield(all, nil)
	}
}

// printPages prints a list as a table, or the words for an empty one.
func printPages[T any](a *App, t *table[T], list pages[T], ifEmpty string) error {
	for page, err := range list {
		if err == nil && len(page) > 0 {
			err = t.print(a.Stdout, page)
		}
		if err != nil {
			return err
		}
	}
	if !t.measured {
		a.printf("%s\n", ifEmpty)
	}
	return nil
}
