package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

func ExampleClient_Submit() {
	url, token, stop := startGateway()
	defer stop()
	c, ctx := client.New(url, token), context.Background()

	t, err := c.Submit(ctx, api.Submit{Request: task.Request{Command: []task.OSString{"echo", "hello"}}})
	if err != nil {
		log.Panic(err)
	}
	if t, err = c.Wait(ctx, string(t.ID)); err != nil {
		log.Panic(err)
	}
	fmt.Println(t.Status, t.Result())
	// Output: succeeded hello
}

func ExampleClient_Register() {
	url, token, stop := startGateway()
	defer stop()
	c, ctx := client.New(url, token), context.Background()

	t, err := c.Register(ctx, api.Register{Text: "Train the model", LeaseMs: 60_000})
	if err != nil {
		log.Panic(err)
	}
	id, end := string(t.ID), api.End{Status: task.Succeeded, Summary: "loss 0.02"}
	for epoch := 1; epoch <= 3; epoch++ {
		// Each report renews the lease, and its answer tells of a cancel.
		if t, err = c.Report(ctx, id, api.Report{Progress: fmt.Sprint("epoch ", epoch)}); err != nil {
			log.Panic(err)
		}
		if t.CancelRequestedAt != 0 || !t.Status.Active() {
			end = api.End{Status: task.Cancelled}
			break
		}
	}
	if t, err = c.End(ctx, id, end); err != nil {
		log.Panic(err)
	}
	fmt.Println(t.Status, t.Result())
	// Output: succeeded loss 0.02
}

func ExampleClient_CreateFlow() {
	url, token, stop := startGateway()
	defer stop()
	c, ctx := client.New(url, token), context.Background()

	f, err := c.CreateFlow(ctx, api.CreateFlow{Goal: "Release 1.2", ControllerID: "release-bot"})
	if err != nil {
		log.Panic(err)
	}
	step := api.FlowStep{Revision: f.Revision, CurrentStep: "review"}
	if f, err = c.WaitFlow(ctx, string(f.ID), api.WaitFlow{FlowStep: step}); err != nil {
		log.Panic(err)
	}
	// The flow has moved on since that revision.
	_, err = c.ResumeFlow(ctx, string(f.ID), step)
	fmt.Println(f.Status, api.HasCode(err, api.CodeConflict))
	// Output: waiting true
}

func ExampleClient_EventsSeq() {
	url, token, stop := startGateway()
	defer stop()
	c, ctx := client.New(url, token), context.Background()

	t, err := c.Submit(ctx, api.Submit{Request: task.Request{Command: []task.OSString{"true"}}})
	if err != nil {
		log.Panic(err)
	}
	// The loop would go on through a restart of the gateway, and miss nothing.
	for event, err := range c.EventsSeq(ctx, api.EventQuery{Task: string(t.ID), After: new(int64)}) {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(event.Kind)
		if event.Status.Terminal() {
			break
		}
	}
	// Output:
	// created
	// started
	// ended
}

func ExampleClient_CreateToken() {
	url, token, stop := startGateway()
	defer stop()
	ctx := context.Background()

	made, err := client.New(url, token).CreateToken(ctx, api.CreateToken{
		Name:   "dashboard",
		Scopes: []api.Scope{api.ScopeRead},
	})
	if err != nil {
		log.Panic(err)
	}
	_, err = client.New(url, made.Secret).Submit(ctx, api.Submit{
		Request: task.Request{Command: []task.OSString{"true"}},
	})
	fmt.Println(api.HasCode(err, api.CodeForbidden))
	// Output: true
}
