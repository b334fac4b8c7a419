package home

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

const superuser = 0

// checkOwner refuses the superuser another user's state root. It would leave files there that the
// owner cannot open, and a gateway that runs the owner's tasks with every privilege.
func (r Root) checkOwner() error {
	if os.Geteuid() != superuser {
		return nil
	}
	owner, exists := ownerOf(string(r))
	homeDir, _ := os.UserHomeDir()
	if !exists && filepath.Dir(string(r)) == filepath.Clean(homeDir) {
		owner, exists = ownerOf(homeDir) // sudo may keep HOME, and the root would be made there.
	}
	if !exists || owner == superuser {
		return nil
	}
	name := "#" + strconv.Itoa(owner) // As sudo spells an id.
	if account, err := user.LookupId(strconv.Itoa(owner)); err == nil {
		name = account.Username
	}
	return fmt.Errorf("refused: the state root %s belongs to the user %s, and errand is running as root; "+
		"run it as that user, as with sudo -u '%[2]s', or point %s at a directory of root's own", r, name, EnvStateDir)
}

func ownerOf(path string) (uid int, exists bool) {
	var stat syscall.Stat_t
	err := syscall.Stat(path, &stat)
	return int(stat.Uid), err == nil
}
