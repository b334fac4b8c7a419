package config_test

import _ "github.com/errand-run/errand/internal/delivery/hub" // It registers the chat services.
