package model_test

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/model"
	fake "github.com/errand-run/errand/internal/testkit/fakemodel"
)

// halfBlack returns a PNG whose left half is black, and whose right half is transparent.
func halfBlack(t *testing.T, width, height int) []byte {
	picture := image.NewNRGBA(image.Rect(0, 0, width, height))
	for i := range width * height {
		if i%width < width/2 {
			picture.Set(i%width, i/width, color.Black)
		}
	}
	var data bytes.Buffer
	if err := png.Encode(&data, picture); err != nil {
		t.Fatal(err)
	}
	return data.Bytes()
}

func withImages(t *testing.T) (r model.Request, photo, screenshot model.Image) {
	photo = model.Image{MediaType: "image/png", Data: halfBlack(t, 2, 2)}
	screenshot = model.Image{MediaType: "image/png", Data: halfBlack(t, 4, 4)}
	r.Messages = []model.Message{
		user("hello"),
		{Role: model.User, Text: "like this?", Images: []model.Image{photo}},
		assistant("", model.Call{ID: "a", Name: "look", Arguments: "{}"}, model.Call{
			ID:        "b",
			Name:      "ls",
			Arguments: "{}",
		}),
		{Role: model.ToolResult, CallID: "a", Text: "saved", Images: []model.Image{screenshot}},
		{Role: model.ToolResult, CallID: "b", Text: "files"},
	}
	return r, photo, screenshot
}

func TestAModelSeesThePersonsAndTheToolsImages(t *testing.T) {
	everyAPI(t, func(t *testing.T, api model.API) {
		s := serve(t, func(fake.Request) fake.Reply { return fake.Say("yes") }, fake.StrictTemplate())
		request, photo, screenshot := withImages(t)
		if _, err := model.NewClient(s.Provider(api), fake.Model).Complete(t.Context(), request); err != nil {
			t.Fatal(err)
		}
		seen := s.Requests()[0].Images()
		if len(seen) != 2 || !bytes.Equal(seen[0].Data, photo.Data) || !bytes.Equal(seen[1].Data, screenshot.Data) {
			t.Errorf("the model saw %v; refusals: %v", seen, s.Refusals())
		}
	})
}

func TestAModelThatCannotSeeIsToldSo(t *testing.T) {
	everyAPI(t, func(t *testing.T, api model.API) {
		s := serve(t, func(fake.Request) fake.Reply { return fake.Say("no") }, fake.Blind())
		request, _, _ := withImages(t)
		if _, err := model.NewClient(s.Provider(api), fake.Model).Complete(t.Context(), request); err != nil {
			t.Fatal(err)
		}
		got := s.Requests()[0]
		for _, text := range []string{got.First(), got.Results()[0].Text} {
			if !strings.Contains(text, "you cannot see it") {
				t.Errorf("the model was sent %q", text)
			}
		}
	})
}

func TestALargeImageIsScaledDownAndADamagedOneRefused(t *testing.T) {
	wide := halfBlack(t, 9000, 90)
	scaled, err := model.NewImage(wide)
	if err != nil {
		t.Fatal(err)
	}
	picture, _, err := image.Decode(bytes.NewReader(scaled.Data))
	if err != nil || picture.Bounds().Size() != image.Pt(2000, 20) {
		t.Fatalf("got %v, %v", picture.Bounds(), err)
	}
	left, _, _, _ := picture.At(500, 10).RGBA()
	right, _, _, _ := picture.At(1500, 10).RGBA()
	if left > 0x0800 || right < 0xf800 {
		t.Errorf("the halves are %x and %x, want black and white", left, right)
	}
	if _, err := model.NewImage(wide[:len(wide)/2]); err == nil {
		t.Error("half of a file passed")
	}
}
