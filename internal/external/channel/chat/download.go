package chat

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/errand-run/errand/internal/external/channel"
)

// Download copies what is at an address to w. The address may hold a token, so no error quotes it and
// no redirect is followed.
func Download(ctx context.Context, address string, w io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return &channel.Failure{Cause: "its address is not valid", Permanent: true}
	}
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		cause := "no answer came"
		if e, ok := errors.AsType[*url.Error](err); ok && e.Timeout() {
			cause = "timed out"
		}
		return &channel.Failure{Cause: cause}
	}
	defer response.Body.Close()
	status := response.StatusCode
	if status != http.StatusOK {
		return &channel.Failure{
			Cause:     fmt.Sprintf("the service answered %d %s", status, http.StatusText(status)),
			Permanent: status < 500 && status != http.StatusTooManyRequests,
		}
	}
	if _, err := io.Copy(w, response.Body); err != nil {
		return &channel.Failure{Cause: "the download broke off"}
	}
	return nil
}
