// Package access_test checks who can reach the gateway, and how.
package access_test

import (
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// send makes a request, given as a method and a path, and returns the answer unread.
func send(t *testing.T, url, route, token, body string) *http.Response {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	req := must(http.NewRequestWithContext(t.Context(), method, url+path, strings.NewReader(body)))
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatalf("%s: %v", route, err)
	}
	return response
}

func status(t *testing.T, url, route, token, body string) int {
	t.Helper()
	response := send(t, url, route, token, body)
	defer response.Body.Close()
	return response.StatusCode
}

func fetch(t *testing.T, url, route, token string) []byte {
	t.Helper()
	response := send(t, url, route, token, "")
	defer response.Body.Close()
	return must(io.ReadAll(response.Body))
}

func answerTo(t *testing.T, client *http.Client, req *http.Request) string {
	t.Helper()
	response, err := client.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}
