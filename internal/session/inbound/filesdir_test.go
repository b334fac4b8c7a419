package inbound

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
)

func TestOnlyReceivedFilesArePrunedAndOnlyOnceTheyAreOld(t *testing.T) {
	root, settings, elsewhere := home.Root(t.TempDir()), config.Default(), filesDir(t.TempDir())
	settings.Agents = map[string]config.Agent{"linked": {}}
	ofMain, ofCoder := filesDir(filepath.Join(string(root), "workspace/received")), filesDir(root.ReceivedBy("a"))
	name, linked := fileName("message", 1, "shot.png"), filepath.Join(string(root), "workspace-linked")
	err := errors.Join(ofMain.write(name, nil), ofMain.write("my-notes.md", nil), ofCoder.write(name, nil),
		elsewhere.write(name, nil), os.Mkdir(linked, 0o700), os.Symlink(string(elsewhere), linked+"/received"))
	if err != nil {
		t.Fatal(err)
	}
	const day = 24 * time.Hour
	for _, step := range []struct {
		after, retention time.Duration
		kept             bool
	}{{29 * day, day, true}, {31 * day, 40 * day, true}, {31 * day, day, false}} {
		settings.Tasks.Retention.Duration = step.retention
		if err := PruneFiles(root, settings, time.Now().Add(step.after)); err != nil {
			t.Fatal(err)
		}
		for path, want := range map[string]bool{
			ofMain.pin(name): step.kept, ofCoder.pin(name): step.kept, string(ofCoder): step.kept,
			ofMain.pin("my-notes.md"): true, elsewhere.pin(name): true,
		} {
			if _, err := os.Stat(path); (err == nil) != want {
				t.Errorf("%+v: %s: %v", step, path, err)
			}
		}
	}
}
