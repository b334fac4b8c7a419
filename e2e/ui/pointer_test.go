package ui_test

import (
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/errand-run/errand/internal/testkit/rig"
)

// locate scrolls to an element, and returns its middle once nothing covers that.
func (b *tab) locate(selector, text string) (x, y float64) {
	b.t.Helper()
	b.until(`(e => {
		e.scrollIntoView({block: 'nearest'})
		const box = e.getClientRects()[0]
		window.located = e
		window.middle = [box.x + box.width / 2, box.y + box.height / 2]
		return e.contains(document.elementFromPoint(...middle))
	})(` + find(selector, text) + `)`)
	middle := eval[[2]float64](b, "middle")
	return middle[0], middle[1]
}

func (b *tab) point(x, y float64) {
	b.t.Helper()
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
}

// catchMiss keeps the next click from the page unless it is on what was located.
const catchMiss = `window.verdict = ''
	addEventListener('click', event => {
		verdict = located.contains(event.target) ? 'hit' : 'miss'
		if (verdict === 'hit') return
		event.preventDefault()
		event.stopImmediatePropagation()
	}, {capture: true, once: true})
	true`

// press clicks or taps, and takes the pointer away. A live page may move the element after
// it was located, and then press aims anew, as a person would.
func (b *tab) press(selector, text string) {
	b.t.Helper()
	const aims = 5
	for range aims {
		x, y := b.locate(selector, text)
		eval[bool](b, catchMiss)
		if b.width == phone {
			b.do(chromedp.TapXY(x, y))
		} else {
			b.do(chromedp.MouseClickXY(x, y))
			b.point(1, 1)
		}
		if b.await(`window.verdict ?? 'hit'`) == "hit" { // With no verdict, the click has loaded another page.
			return
		}
		b.t.Logf("%s %q moved from under the pointer", selector, text)
	}
	b.t.Fatalf("%s %q does not hold still", selector, text)
}

func TestAPressFollowsAnElementThatMoves(t *testing.T) {
	atBothWidths(t, func(t *testing.T, w world) {
		eval[bool](w.tab,
			`main.insertAdjacentHTML('afterbegin',
				'<p><button id="wanted">Yes</button><button id="other">Not this</button>')
			window.clicked = []
			wanted.parentNode.onclick = ({target}) => clicked.push(target.id)
			addEventListener('pointerdown', () => wanted.before(other), {once: true})
			true`)
		w.press("#wanted", "")
		rig.Same(t, "what was clicked", eval[[]string](w.tab, "clicked"), []string{"wanted"})
	})
}
