package fleet

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/gofrs/flock"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/util/durable"
)

// identity is what makes a state root the same node after a restart.
type identity struct {
	Name string `json:"name"`
	// Seed is the source of its private key.
	Seed []byte `json:"seed"`
}

const seedSize = 32

// identityOf returns a root's identity, making one at first. A configured name wins.
func identityOf(root home.Root, configured string) (me identity, err error) {
	lock := flock.New(root.Runs(), flock.SetFlag(os.O_RDONLY)) // Commands may race to make it.
	if err := lock.Lock(); err != nil {
		return me, fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	defer lock.Close()
	data, err := os.ReadFile(root.NodeFile())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		me = identity{Name: generateName(), Seed: make([]byte, seedSize)}
		_, _ = rand.Read(me.Seed)  // It never fails.
		data, _ = json.Marshal(me) // Nor do text and bytes.
		err = durable.WriteFile(root.NodeFile(), append(data, '\n'))
	case err == nil && (json.Unmarshal(data, &me) != nil || me.Name == "" || len(me.Seed) != seedSize):
		err = fmt.Errorf("%s is damaged; restore it, or delete it to join the fleet as a new node", root.NodeFile())
	}
	me.Name = cmp.Or(configured, me.Name)
	return me, err
}

// generateName adds to the host's name, which several state roots may share.
func generateName() string {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	suffix := "-" + strings.ToLower(rand.Text()[:4])
	name, err := config.Label(host + suffix)
	if err != nil {
		return "node" + suffix
	}
	return name
}
