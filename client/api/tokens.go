package api

import "github.com/errand-run/errand/task"

// Scope is something that a token allows.
type Scope string

// The scopes.
const (
	ScopeRead   Scope = "read"   // look at anything, and change nothing
	ScopeReport Scope = "report" // register, report and end work that runs elsewhere
	ScopeAdmin  Scope = "admin"  // everything, and so to run any command
)

// Scopes lists every scope. What each allows is in internal/service/scopes.go.
func Scopes() []Scope { return []Scope{ScopeRead, ScopeReport, ScopeAdmin} }

// Token is the record of a token. The token itself is not kept.
type Token struct {
	ID        string    `json:"id"`
	Name      string    `json:"name,omitempty"`
	Scopes    []Scope   `json:"scopes"`
	CreatedAt task.Time `json:"createdAt"`
	RevokedAt task.Time `json:"revokedAt,omitempty"`
	// PostTo is where its tasks may send notices, with the secrets of a webhook masked.
	PostTo []string `json:"postTo,omitempty"`
	// Destinations are the gateway's own names for those. A client is not given them.
	Destinations []string `json:"-"`
}

// CreateToken asks for a new token.
type CreateToken struct {
	// Name, if set, must differ from that of every token that is not revoked.
	Name   string  `json:"name,omitempty"`
	Scopes []Scope `json:"scopes"`
	// PostTo lists where the tasks of a token with ScopeReport may send notices. Each is a
	// webhook's whole URL, a chat as CHANNEL:TO or CHANNEL/ACCOUNT:TO, or PostToDefault.
	PostTo []string `json:"postTo,omitempty"`
}

// PostToDefault stands for the destination under [notify] in the config.
const PostToDefault = "default"

// NewToken is a token's record, with the token itself, which is never shown again.
type NewToken struct {
	Token
	Secret string `json:"token"`
}

// TokenList is every token but the gateway's own, oldest first.
type TokenList struct {
	Tokens []Token `json:"tokens"`
}
