package sse

import (
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStreamIsKeptAliveFromItsFirstEventUntilItIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		response := httptest.NewRecorder()
		w := NewWriter(response)
		time.Sleep(2 * keepAliveEvery)
		if w.Started() || len(response.Header()) > 0 {
			t.Fatal("the stream began before its first event")
		}
		_ = w.Comment("after 6")
		_ = w.Send(Event{ID: "7", Data: "<a>\n\nb"})
		time.Sleep(keepAliveEvery + time.Second)
		_ = w.Send(Event{Name: "error", Data: 1})
		w.Close()
		time.Sleep(2 * keepAliveEvery)
		_ = w.Send(Event{Data: "late"})

		const want = ": after 6\n\nid: 7\ndata: \"<a>\\n\\nb\"\n\n:\n\nevent: error\ndata: 1\n\n"
		if response.Body.String() != want || response.Header().Get("Content-Type") != ContentType {
			t.Errorf("got %q with %v", response.Body, response.Header())
		}
	})
}
