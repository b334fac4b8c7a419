package ui_test

import (
	"image"
	"image/color"
	"image/draw"
	"regexp"
	"strings"
	"testing"

	"github.com/makiuchi-d/gozxing"
	"github.com/makiuchi-d/gozxing/qrcode"

	"github.com/errand-run/errand/internal/testkit/rig"
)

// moduleSize is the side of one of the code's squares, in pixels.
const moduleSize = 4

// photograph draws text as a terminal with these default colours would, and returns the cells that it covers.
func photograph(t *testing.T, text string, ink, paper color.Color) image.Image {
	t.Helper()
	const width, height = moduleSize, 2 * moduleSize
	picture := image.NewGray(image.Rect(0, 0, 100*width, 50*height))
	fill := func(area image.Rectangle, c color.Color) {
		draw.Draw(picture, area, image.NewUniform(c), image.Point{}, draw.Src)
	}
	foreground, background := ink, paper
	cell, covered := image.Rect(0, 0, width, height), image.Rectangle{}
	for _, piece := range regexp.MustCompile(`(?s)\x1b\[[\d;]*m|.`).FindAllString(text, -1) {
		switch piece {
		case "\x1b[0m":
			foreground, background = ink, paper
		case "\x1b[38;5;16m":
			foreground = color.Black
		case "\x1b[38;5;231m":
			foreground = color.White
		case "\x1b[48;5;16m":
			background = color.Black
		case "\x1b[48;5;231m":
			background = color.White
		case "\n":
			cell = cell.Add(image.Pt(-cell.Min.X, height))
		case " ", "▄":
			fill(cell, background)
			if piece == "▄" {
				fill(cell.Intersect(cell.Add(image.Pt(0, height/2))), foreground)
			}
			covered = covered.Union(cell)
			cell = cell.Add(image.Pt(width, 0))
		default:
			t.Fatalf("the code has %q, which this terminal cannot draw", piece)
		}
	}
	return picture.SubImage(covered)
}

func TestTheQRCodeScansOnDarkAndLightTerminals(t *testing.T) {
	t.Parallel()
	w := installed(t)
	for address, isLocal := range map[string]bool{
		w.base: true, "http://localhost:7717": true, "http://[::1]:7717": true,
		"https://desk.example.ts.net": false, "https://" + strings.Repeat("long.", 50) + "example": false,
	} {
		result := w.Try("ui", "--qr", "--url", address)
		code, link, _ := strings.Cut(strings.TrimSpace(result.Stdout), "\nhttp")
		link = "http" + link
		rig.Has(t, link, address+"/ui/signin?code=")
		rig.Same(t, "it warns of "+address, strings.Contains(result.Stderr, "a phone cannot reach"), isLocal)
		for _, theme := range [][2]color.Color{{color.White, color.Black}, {color.Black, color.White}} {
			bitmap, err := gozxing.NewBinaryBitmapFromImage(photograph(t, code, theme[0], theme[1]))
			if err != nil {
				t.Fatal(err)
			}
			matrix, err := bitmap.GetBlackMatrix()
			if err != nil {
				t.Fatal(err)
			}
			rig.Same(t, "the light margin", matrix.GetTopLeftOnBit(), []int{4 * moduleSize, 4 * moduleSize})
			// The decoder's search for a code in a photograph misses one random code in 300, so it is left out.
			scanned, err := qrcode.NewQRCodeReader().Decode(bitmap,
				map[gozxing.DecodeHintType]any{gozxing.DecodeHintType_PURE_BARCODE: true})
			if err != nil {
				t.Fatalf("%s cannot be scanned on %v: %v", link, theme[1], err)
			}
			rig.Same(t, "what was scanned", scanned.GetText(), link)
		}
		if address == w.base {
			rig.SignIn(t, link)
		}
	}
	w.Env = append(w.Env, "COLUMNS=30")
	rig.Has(t, w.Try("ui", "--qr").Stderr, "widen")
	rig.Has(t, w.Try("ui", "--qr", "--json").Stderr, "--qr or --json")
}
