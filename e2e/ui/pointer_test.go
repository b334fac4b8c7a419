package ui_test

import (
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

// locate scrolls to an element, and returns its middle once that is at rest, uncovered and ready for a press.
func (b *tab) locate(selector, text string) (x, y float64) {
	b.t.Helper()
	b.await(`await (async e => {
		const middleOf = ({x, y, width, height}) => [x + width / 2, y + height / 2]
		e.scrollIntoView({block: 'nearest', inline: 'nearest'})
		const before = middleOf(e.getClientRects()[0])
		await new Promise(done => setTimeout(done, 50))
		window.located = e
		window.middle = middleOf(e.getClientRects()[0])
		return String(before) === String(middle) && !e.ariaDisabled && e.contains(document.elementFromPoint(...middle))
	})(` + find(selector, text) + `)`)
	middle := eval[[2]float64](b, "middle")
	return middle[0], middle[1]
}

func (b *tab) point(x, y float64) {
	b.t.Helper()
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
}

// pressAt clicks or taps whatever is at a point.
func (b *tab) pressAt(x, y float64) {
	b.t.Helper()
	if b.width == desk {
		b.do(chromedp.MouseClickXY(x, y))
	} else {
		b.do(chromedp.TapXY(x, y))
	}
}

// judgeNextPress notes whether the next press is on what was located, and whether that takes it.
const judgeNextPress = `window.verdict = ''
	addEventListener('pointerup', ({target}) => {
		verdict = !located.contains(target) ? 'had moved' : located.ariaDisabled ? 'had just changed' : 'hit'
	}, {capture: true, once: true})
	true`

// press aims once, clicks or taps, and takes the pointer away. The test fails if it has missed.
func (b *tab) press(selector, text string) {
	b.t.Helper()
	x, y := b.locate(selector, text)
	eval[bool](b, judgeNextPress)
	b.pressAt(x, y)
	if b.width == desk {
		b.point(1, 1)
	}
	verdict := b.await(`window.verdict ?? 'hit'`) // With no verdict, the press has loaded another page.
	if verdict != "hit" {
		b.t.Fatalf("%s %q %s when it was pressed", selector, text, verdict)
	}
}
