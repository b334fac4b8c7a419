package config_test

import _ "github.com/errand-run/errand/internal/hub" // It registers the chat services.
