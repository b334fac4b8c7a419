package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"
)

// Probe starts a sandbox, and returns the path of bubblewrap if that works. Its error gives the remedy.
func Probe(ctx context.Context) (bwrap string, err error) {
	if runtime.GOOS != "linux" {
		return "", errors.New("a sandbox needs Linux; run errand in a Linux virtual machine, or leave out --sandbox")
	}
	bwrap, err = exec.LookPath("bwrap")
	if err != nil {
		return "", errors.New("a sandbox needs the program bwrap; install the package bubblewrap")
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	trial := exec.CommandContext(ctx, bwrap,
		"--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "/bin/sh", "-c",
		":")
	output, err := trial.CombinedOutput()
	if err == nil {
		return bwrap, nil
	}
	cause := strings.TrimSpace(string(output))
	if cause == "" {
		cause = err.Error()
	}
	return "", fmt.Errorf("a sandbox cannot start here (%s); %s", cause, remedy())
}

func remedy() string {
	restricted, _ := os.ReadFile("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
	if strings.TrimSpace(string(restricted)) == "1" {
		return "AppArmor keeps bwrap from using user namespaces, so load its profile bwrap-userns-restrict, " +
			"from the package apparmor-profiles"
	}
	return "it needs user namespaces, so set user.max_user_namespaces above 0 with sysctl, " +
		"or have the container allow them"
}
