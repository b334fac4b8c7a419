package access_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/internal/testkit/rig"
)

func signOut(t *testing.T, browser *http.Client, address string) {
	t.Helper()
	rig.Has(t, answerTo(t, browser, must(http.NewRequestWithContext(t.Context(), http.MethodPost, address, nil))),
		"Signed out")
}

func TestSigningOutEverywhereEndsAnotherNodesStreams(t *testing.T) {
	t.Parallel()
	here, there := rig.New(t), rig.New(t)
	here.Database = ledgertest.EmptyPostgres(t)
	there.Database = here.Database
	here.Config("[gateway]\nnode = 'here'\n")
	there.Config("[gateway]\nnode = 'there'\n")
	near := rig.SignIn(t, here.Start("ui", "--print")).Client()
	far := rig.SignIn(t, there.Start("ui", "--print")).Client()
	far.Timeout = rig.Patience

	page := there.Endpoint().URL + "/ui/tasks"
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, page, nil))
	request.Header.Set("Accept", "text/event-stream")
	stream, err := far.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Body.Close()
	rig.Same(t, "the stream's status", stream.StatusCode, http.StatusOK)

	signOut(t, near, here.Endpoint().URL+"/ui/signout/everywhere")
	rig.Has(t, string(must(io.ReadAll(stream.Body))), `"status":401`)
	rig.Has(t, read(t, far, page), "not signed in")
}

func TestARestoreSignsNobodyInAgain(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	browser := rig.SignIn(t, r.Start("ui", "--print")).Client()
	r.Run("backup", "copy.sqlite")
	signOut(t, browser, r.Endpoint().URL+"/ui/signout")
	r.Run("gateway", "stop")
	r.Run("restore", "copy.sqlite")
	rig.Has(t, read(t, browser, r.Endpoint().URL+"/ui/tasks"), "not signed in")
}
