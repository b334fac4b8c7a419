package audit

import (
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/util/plain"
)

// BrokenConfig is a file of settings that cannot be used, so that the gateway keeps those that it had.
type BrokenConfig struct {
	Path string
	// Problem has the file's name, the line and the cause.
	Problem string
}

func checkConfig(broken BrokenConfig) api.Finding {
	return api.Finding{
		Kind: api.KindConfig, Severity: api.SeverityError, Code: api.ConfigBroken,
		Detail: plain.Line(broken.Problem), Status: "not in force", Token: broken.Path,
		Remedy: "${EDITOR:-vi} " + argument(broken.Path),
	}
}
