package describe

import "strings"

// BlockQuote marks each line of what someone else wrote, so that in a prompt none can pass for the user's or errand's.
func BlockQuote(text string) string { return "> " + strings.ReplaceAll(text, "\n", "\n> ") }
