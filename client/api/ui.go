package api

import "github.com/errand-run/errand/task"

// SignInRequest asks for a link that signs a browser in to the Control UI.
type SignInRequest struct {
	// URL is the address at which the browser reaches the gateway, such as that of a
	// proxy. The default is the gateway's own.
	URL string `json:"url,omitempty"`
}

// SignInLink signs one browser in, once.
type SignInLink struct {
	URL       string    `json:"url"`
	ExpiresAt task.Time `json:"expiresAt"`
}
