// Package media generates images, video and music, through OpenAI's images API or fal's queue.
package media

// Kind is a kind of media.
type Kind string

// The kinds.
const (
	Image Kind = "image"
	Video Kind = "video"
	Music Kind = "music"
)

// API is the protocol that a provider speaks.
type API string

// The protocols.
const (
	OpenAI API = "openai"
	Fal    API = "fal"
)

// Provider is a server that makes media.
type Provider struct {
	// Name is that of its section in the config, for errors.
	Name string
	API  API
	// BaseURL may be empty, for the protocol's own service.
	BaseURL string
	// KeyEnv names the variable that Key came from, for errors.
	Key, KeyEnv string
}

// Request says what to make. Zero values are left to the model.
type Request struct {
	Kind   Kind
	Model  string
	Prompt string

	Count           int    // images
	Size            string // images, such as "1024x1024"
	AspectRatio     string // images and video, such as "16:9"
	DurationSeconds int    // video and music
	Lyrics          string // music

	// Inputs corrects and adds to what errand knows of a model of fal.
	Inputs FalInputs
}

// Target says where the files go.
type Target struct {
	// Dir is made if need be. Files of the same name are replaced, so give each job its own.
	Dir string
	// Name is the stem of the files' names. It may be a model's text.
	Name string
	// MaxBytes limits each file.
	MaxBytes int64
}
