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

// photograph draws text as a terminal with these default colours would.
func photograph(t *testing.T, text string, ink, paper color.Color) image.Image {
	t.Helper()
	const width, height, border = 6, 12, 30
	picture := image.NewGray(image.Rect(0, 0, 100*width, 50*height))
	fill := func(area image.Rectangle, c color.Color) {
		draw.Draw(picture, area, image.NewUniform(c), image.Point{}, draw.Src)
	}
	fill(picture.Bounds(), paper)
	foreground, background := ink, paper
	cell := image.Rect(border, border, border+width, border+height)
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
			cell = cell.Add(image.Pt(border-cell.Min.X, height))
		case " ", "▄":
			fill(cell, background)
			if piece == "▄" {
				fill(cell.Intersect(cell.Add(image.Pt(0, height/2))), foreground)
			}
			cell = cell.Add(image.Pt(width, 0))
		default:
			t.Fatalf("the code has %q, which this terminal cannot draw", piece)
		}
	}
	return picture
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
			scanned, err := qrcode.NewQRCodeReader().Decode(bitmap,
				map[gozxing.DecodeHintType]any{gozxing.DecodeHintType_TRY_HARDER: true})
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
