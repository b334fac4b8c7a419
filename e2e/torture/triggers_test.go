package torture_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// addTriggeredJob adds a job that a webhook or a boot starts.
func (s *world) addTriggeredJob(ctx context.Context, trigger task.ScheduleKind, queue, line string) api.Job {
	job, err := s.client.AddJob(ctx, api.PutJob{JobSpec: task.JobSpec{
		Name: string(trigger), Overlap: task.OverlapAllow, Queue: queue, Schedule: task.Schedule{Kind: trigger},
		Payload:  task.Payload{Kind: task.PayloadCommand, Dir: s.Dir, Argv: []string{"sh", "-c", line}},
		Delivery: task.JobDelivery{Mode: task.DeliverWebhook, Origin: task.Origin{To: s.hook + "/cron"}},
	}})
	must(s.T, err)
	return job
}

// deliver sends a delivery until it is accepted, and returns its run. Meanwhile a second sender posts the
// same one, and may hang up before its answer.
func (s *world) deliver(ctx context.Context, name string, p plan) (id task.ID) {
	var second sync.WaitGroup
	defer second.Wait()
	second.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, time.Duration(p.Receiver)*time.Millisecond/4)
		defer cancel()
		_, _ = s.post(ctx, name, p) // The journal has its receipt, if it got one.
	})
	retry(ctx, func() (err error) { id, err = s.post(ctx, name, p); return err })
	return id
}

// post makes one try at a delivery, whose body is the work's command line.
func (s *world) post(ctx context.Context, name string, p plan) (task.ID, error) {
	gateway, err := s.locate(ctx)
	if err != nil {
		return "", err
	}
	url := gateway.URL + api.WebhookPath + string(s.webhookJob.ID)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(p.line(name, p.Code)))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+s.webhookJob.WebhookSecret)
	request.Header.Set("Idempotency-Key", name)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusAccepted && response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the delivery was answered with %s", response.Status)
	}
	var receipt api.WebhookReceipt
	if err := json.NewDecoder(response.Body).Decode(&receipt); err != nil {
		return "", err
	}
	s.note(entry{What: received, Name: name, ID: receipt.TaskID, Code: response.StatusCode})
	return receipt.TaskID, nil
}

// delivery checks that a delivery has one run, however often it was sent.
func (c *checker) delivery(ask fact) {
	receipts, firsts := c.about(ask.Name, received), 0
	if len(receipts) == 0 {
		c.find(missing, "the delivery %s was never accepted", ask.Name)
		return
	}
	for _, receipt := range receipts {
		if receipt.Code == http.StatusAccepted {
			firsts++
		}
		if receipt.ID != receipts[0].ID || firsts > 1 {
			c.find(twice, "the delivery %s was accepted as task %s, and again as %s", ask.Name, receipts[0].ID,
				receipt.ID)
			return
		}
	}
	run, found := c.tasks[receipts[0].ID]
	if !found {
		c.find(missing, "the delivery %s, task %s, is not in the ledger", ask.Name, receipts[0].ID)
		return
	}
	c.process(ask.Name, run, ask.Plan, c.has(ask.Name, cancelled))
	if run.Status == task.Succeeded && run.Result() != "" {
		c.sent(ask.Name, run)
	}
}

func TestAJobRunsAfterABootThatCouldNotBeRecordedAtOnce(t *testing.T) {
	s, ctx := faultlessWorld(t)
	s.addTriggeredJob(ctx, task.ScheduleBoot, "", "true")
	s.KillGateway()
	s.tamper(`UPDATE cron_boots SET boot_id = 'earlier';
		CREATE TRIGGER refuse BEFORE INSERT ON cron_boots BEGIN SELECT RAISE(ABORT, 'not now'); END`)
	s.Endpoint()
	rig.Same(t, "runs while the ledger refuses", len(s.Tasks()), 0)
	s.tamper(`DROP TRIGGER refuse`)
	s.Find("the job's run", task.Task.IsJobRun)
}

// bootJob checks that a job runs after a boot, and only then. Boots that follow closely may share a run.
func (c *checker) bootJob(job entry) {
	runs, boots := c.children[job.Name], c.about("", rebooted)
	var latest task.Time
	for _, run := range runs {
		c.process(string(run.ID), run, plan{}, false)
		latest = max(latest, run.CreatedAt)
	}
	if len(runs) > len(boots) {
		c.find(twice, "the job for each boot has %d runs after %d boots", len(runs), len(boots))
	}
	if len(boots) > 0 && latest < boots[len(boots)-1].At {
		c.find(missing, "the job for each boot has no run after the last")
	}
}
