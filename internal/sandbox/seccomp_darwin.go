package sandbox

import "errors"

// RestrictSystemCalls fails: there is no sandbox on macOS.
func RestrictSystemCalls() error { return errors.ErrUnsupported }
