package cli

import (
	"fmt"
	"strings"

	"rsc.io/qr"
)

const (
	// qrMargin is the light border that a scanner needs, in modules, which are the code's squares.
	qrMargin = 4
	// These two of the 256 colours are outside the 16 that a terminal's theme changes.
	qrBlack, qrWhite = 16, 231
)

// drawQRCode returns text as a QR code for a terminal, and its width in columns. It is black on white whatever
// the theme, and even with NO_COLOR, since many scanners cannot read a code that is light on dark.
func drawQRCode(text string) (drawing string, columns int, err error) {
	code, err := qr.Encode(text, qr.L)
	if err != nil {
		return "", 0, fmt.Errorf("make a QR code: %w", err)
	}
	colourAt := func(x, y int) int {
		if code.Black(x, y) {
			return qrBlack
		}
		return qrWhite
	}
	var out strings.Builder
	// A cell is two modules high. Its background draws all that it can, since a block may not fill its cell.
	for y := -qrMargin; y < code.Size+qrMargin; y += 2 {
		for x := -qrMargin; x < code.Size+qrMargin; x++ {
			upper, lower := colourAt(x, y), colourAt(x, y+1)
			if upper == lower {
				fmt.Fprintf(&out, "\x1b[48;5;%dm ", upper)
			} else {
				fmt.Fprintf(&out, "\x1b[48;5;%dm\x1b[38;5;%dm▄", upper, lower)
			}
		}
		out.WriteString("\x1b[0m\n")
	}
	return out.String(), code.Size + 2*qrMargin, nil
}
