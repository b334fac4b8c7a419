package model

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	_ "image/gif" // Its first frame is shown.
	"image/jpeg"
	_ "image/png" // This registers its decoder.
	"net/http"
	"slices"
)

const (
	// maxSide and maxImageBytes keep a request with several images within the limits of every API.
	maxSide       = 2000
	maxImageBytes = 3 << 19
	// maxPixels bounds the memory that a small file can ask for.
	maxPixels = 64 << 20
)

// IsImage reports whether a file that begins with these bytes has a format that NewImage takes.
func IsImage(start []byte) bool {
	return slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"},
		http.DetectContentType(start))
}

// NewImage makes a file fit to be sent, and scales it down if it is large. It checks the whole
// picture, because a server refuses a request for one that is damaged.
func NewImage(data []byte) (Image, error) {
	mediaType := http.DetectContentType(data)
	if mediaType == "image/webp" { // The standard library cannot read it.
		if len(data) > maxImageBytes {
			return Image{}, errors.New("it is a WebP image of over 1.5 MiB; convert it to PNG or JPEG")
		}
		return Image{MediaType: mediaType, Data: data}, nil
	}
	size, _, err := image.DecodeConfig(bytes.NewReader(data))
	if err == nil && (size.Width*size.Height > maxPixels || size.Width*size.Height == 0) {
		return Image{}, fmt.Errorf("it has %d by %d pixels, and the limit is 64 megapixels", size.Width, size.Height)
	}
	var picture image.Image
	if err == nil {
		picture, _, err = image.Decode(bytes.NewReader(data))
	}
	if err != nil {
		return Image{}, fmt.Errorf("it is not a whole PNG, JPEG, GIF or WebP image: %w", err)
	}
	side := max(size.Width, size.Height)
	if side <= maxSide && len(data) <= maxImageBytes && mediaType != "image/gif" {
		return Image{MediaType: mediaType, Data: data}, nil
	}
	for side = min(side, maxSide); ; side = side * 3 / 4 {
		var small bytes.Buffer
		err := jpeg.Encode(&small, scaled(picture, side), &jpeg.Options{Quality: 85})
		if err != nil || small.Len() <= maxImageBytes {
			return Image{MediaType: "image/jpeg", Data: small.Bytes()}, err
		}
	}
}

// scaled returns a picture on white, with its longer side cut down to side. Each pixel is the mean of
// those that it stands for, which keeps small print readable.
func scaled(picture image.Image, side int) image.Image {
	from := picture.Bounds()
	longest := max(from.Dx(), from.Dy())
	width, height := max(from.Dx()*side/longest, 1), max(from.Dy()*side/longest, 1)
	out := image.NewRGBA(image.Rect(0, 0, width, height))
	for y := range height {
		top, bottom := y*from.Dy()/height, (y+1)*from.Dy()/height
		strip := image.NewRGBA(image.Rect(0, 0, from.Dx(), bottom-top))
		draw.Draw(strip, strip.Rect, image.White, image.Point{}, draw.Src)
		draw.Draw(strip, strip.Rect, picture, from.Min.Add(image.Pt(0, top)), draw.Over)
		for x := range width {
			out.SetRGBA(x, y, meanOf(strip, x*from.Dx()/width, (x+1)*from.Dx()/width))
		}
	}
	return out
}

// meanOf returns the mean colour of a strip's columns from left up to right.
func meanOf(strip *image.RGBA, left, right int) color.RGBA {
	var red, green, blue, n int
	for y := range strip.Rect.Dy() {
		for x := left; x < right; x++ {
			c := strip.RGBAAt(x, y)
			red, green, blue, n = red+int(c.R), green+int(c.G), blue+int(c.B), n+1
		}
	}
	return color.RGBA{R: uint8(red / n), G: uint8(green / n), B: uint8(blue / n), A: 0xff} //nolint:gosec // Means fit.
}
