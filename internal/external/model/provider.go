package model

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode"
)

// anthropicVersion is the one that the client of Anthropic's SDK sends.
const anthropicVersion = "2026-10-21"

func (p Provider) check() error {
	if p.API.Efforts() == nil {
		return fmt.Errorf("the provider's API is %q; set it to %q, %q or %q", p.API, OpenAI, Responses, Anthropic)
	}
	// The URL is not quoted, since it may hold a password.
	u, err := url.Parse(p.url(""))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("the provider's base URL is not valid; set it to one such as http://localhost:11434/v1")
	}
	if strings.ContainsFunc(p.Key, unicode.IsControl) {
		return errors.New("the key has a line break or a control character in it; " + p.keyAdvice())
	}
	return nil
}

// url returns the address of a path of the API, such as "/models".
func (p Provider) url(path string) string {
	base := strings.TrimRight(p.BaseURL, "/")
	if p.API == Anthropic {
		return strings.TrimSuffix(cmp.Or(base, "https://api.anthropic.com"), "/v1") + "/v1" + path
	}
	return cmp.Or(base, "https://api.openai.com/v1") + path
}

// isOpenAI reports whether the provider is OpenAI's own service, in any of its regions.
func (p Provider) isOpenAI() bool {
	u, err := url.Parse(p.url(""))
	return err == nil && strings.HasSuffix("."+strings.ToLower(u.Hostname()), ".api.openai.com")
}

func (p Provider) setHeaders(h http.Header) {
	h.Set("User-Agent", "errand")
	if p.Key != "" {
		h.Set("Authorization", "Bearer "+p.Key)
	}
	if p.API != Anthropic {
		return
	}
	h.Set("Anthropic-Version", anthropicVersion)
	if p.Key != "" {
		h.Set("X-Api-Key", p.Key) // Compatible servers may know only the older header.
	}
}

func (p Provider) keyAdvice() string {
	switch {
	case p.KeyEnv == "":
		return "give the provider a valid key in the config"
	case p.Key == "":
		return "set " + p.KeyEnv + " in errand.env, where the gateway reads it"
	}
	return "check " + p.KeyEnv
}
