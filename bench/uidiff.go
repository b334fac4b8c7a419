package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/chromedp/chromedp"
)

// longChange writes five files of Go, of 2,000 lines each.
const longChange = `for file in a b c d e; do for n in $(seq 400); do
	printf '// Sum%s adds one more.\nfunc Sum%s(n int) string {\n\treturn fmt.Sprint("sum", n+1)\n}\n\n' $n $n
done > $file.go; done`

// readToTheEnd opens every file, scrolls a screen at a time as the lines come, and returns the longest pause.
const readToTheEnd = `new Promise(done => {
	let last = performance.now(), longest = 0
	setInterval(() => { longest = Math.max(longest, performance.now() - last); last = performance.now() }, 4)
	for (const file of document.querySelectorAll('.diff-file')) file.open = true
	const step = () => {
		const missing = document.querySelector('[data-from]')
		if (!missing) return done(longest)
		if (missing.getBoundingClientRect().top > innerHeight) scrollBy(0, innerHeight)
		else missing.scrollIntoView({block: 'nearest'})
		requestAnimationFrame(step)
	}
	step()
})`

// uiLongDiff measures how smooth a diff of 10,000 lines is, in a tab that is signed in.
func (b *bench) uiLongDiff(ctx context.Context, s site) error {
	dir := filepath.Join(b.dir, "long-diff")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	git := program{path: "git", env: cleanEnv(b.dir), first: []string{
		"-C", dir, "-c", "user.name=bench", "-c", "user.email=bench@localhost",
	}}
	for _, args := range [][]string{{"init"}, {"commit", "--allow-empty", "-m", "Begin"}} {
		if _, err := git.run(ctx, args...); err != nil {
			return err
		}
	}
	printed, err := s.run(ctx, "run", "--worktree", "--cwd", dir, "--", "sh", "-c", longChange)
	id := strings.TrimSpace(string(printed))
	if err == nil {
		_, err = s.run(ctx, "wait", id)
	}
	if err == nil {
		err = chromedp.Do(ctx, chromedp.Navigate(s.base+"/ui/tasks/"+id+"/diff"))
	}
	if err == nil {
		_, err = evaluate[float64](ctx, appears("[data-state=live] .diff-file")) // Files so long start folded.
	}
	if err != nil {
		return err
	}
	pause, err := evaluate[float64](ctx, readToTheEnd)
	if err == nil {
		b.judge("the tab's longest pause, reading a diff of 10,000 lines", fmt.Sprintf("%.0f ms", pause),
			"under 250 ms", pause < 250)
	}
	return err
}
