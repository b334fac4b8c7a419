// Command cmd runs the scriptable agent of package fakeagent as a process.
package main

import "github.com/errand-run/errand/internal/testkit/fakeagent"

func main() { fakeagent.Main() }
