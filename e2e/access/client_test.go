package access_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/internal/testkit/rig"
)

// Each method is called with empty arguments, against a server that notes the route.
func TestTheGoClientCoversEveryRoute(t *testing.T) {
	t.Parallel()
	var reached sync.Map
	mux := http.NewServeMux()
	all := routes(t, rig.New(t))
	for route := range all {
		mux.HandleFunc(route, func(w http.ResponseWriter, _ *http.Request) {
			reached.Store(route, true)
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, `{"code": "invalid"}`)
		})
	}
	server := httptest.NewServer(mux)
	defer server.Close()

	c := reflect.ValueOf(client.New(server.URL, "token"))
	for _, method := range c.Methods() {
		for _, yes := range []bool{false, true} {
			args := []reflect.Value{reflect.ValueOf(t.Context())}
			for i := 1; i < method.Type().NumIn(); i++ {
				arg := reflect.New(method.Type().In(i)).Elem()
				switch arg.Kind() {
				case reflect.String:
					arg.SetString("00000000-0000-4000-8000-000000000000")
				case reflect.Bool:
					arg.SetBool(yes)
				}
				args = append(args, arg)
			}
			method.Call(args)
		}
	}
	// The client does these through other routes, so that it can go on after a lost connection.
	reached.Store("GET /v1/tasks/{id}/logs", true)
	reached.Store("POST /v1/tasks/wait", true)
	for route := range all {
		_, ok := reached.Load(route)
		if !ok && strings.Contains(route, " /v1/") {
			t.Errorf("no method of the client calls %s", route)
		}
	}
}
