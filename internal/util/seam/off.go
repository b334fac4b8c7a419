//go:build !seams

package seam

// At marks a point.
func At(Point) {}
