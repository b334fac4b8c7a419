package chat_test

import (
	"sync/atomic"
	"testing"

	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestAPersonIsToldOnceOfAnOutageAndThenAnswered(t *testing.T) {
	w := on(t, "telegram")
	var up atomic.Bool
	w.start(func(request) reply {
		if up.Load() {
			return fakemodel.Say("the answer")
		}
		return fakemodel.Fail(529, 0)
	}, "")
	rig.Has(t, w.ask(w.ann, w.ann.dm, "hello"), "waiting for model test/fake", "HTTP 529", "for up to 30m")
	w.kill()
	asked := len(w.model.Requests())
	w.listen()
	rig.Eventually(t, "the next gateway has tried", func() bool { return len(w.model.Requests()) > asked })
	up.Store(true)
	w.find(w.ann.dm, "the answer")
	rig.Same(t, "messages", len(w.in(w.ann.dm)), 2)
}
