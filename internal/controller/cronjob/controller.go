package cronjob

import (
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/owned"
)

type starter struct {
	*owned.Controller[*batchv1.CronJob]
	jobs *owned.Children[*batchv1.CronJob, *batchv1.Job]
}

// New makes the CronJob controller.
func New(env controller.Env) controller.Controller {
	c := &starter{}
	c.Controller = owned.NewController(env, owned.Config[*batchv1.CronJob]{
		Component: "cronjob-controller",
		Kind:      batchv1.SchemeGroupVersion.WithKind("CronJob"),
		Informer:  env.Informers.Batch().V1().CronJobs().Informer(),
		Client:    func(ns string) owned.StatusClient[*batchv1.CronJob] { return env.Client.BatchV1().CronJobs(ns) },
		Sync:      c.sync,
	})
	c.jobs = owned.Own(c.Controller, env.Informers.Batch().V1().Jobs().Informer(),
		func(ns string) owned.Client[*batchv1.Job] { return env.Client.BatchV1().Jobs(ns) })
	return c
}

func (c *starter) sync(ctx context.Context, cron *batchv1.CronJob) (time.Time, error) {
	plan := Decide(cron, c.jobs.Of(cron), time.Now())
	for _, j := range plan.Delete {
		if err := c.jobs.Delete(ctx, cron, j); err != nil {
			c.Events.Eventf(cron, corev1.EventTypeWarning, "FailedDelete", "Deleted job: %v", err)
			return time.Time{}, fmt.Errorf("delete Job %s: %w", j.Name, err)
		}
		c.Events.Eventf(cron, corev1.EventTypeNormal, "SuccessfulDelete", "Deleted job %s", j.Name)
	}
	err := c.create(ctx, cron, &plan)
	for _, note := range plan.Notes {
		c.Events.Event(cron, note.EventType(), string(note.Reason), note.Message)
	}
	updated := *cron
	updated.Status = plan.Status
	return plan.WakeAt, errors.Join(err, c.Report(ctx, cron, &updated))
}

func (c *starter) create(ctx context.Context, cron *batchv1.CronJob, plan *Plan) error {
	if plan.Create == nil {
		return nil
	}
	created, err := c.jobs.Create(ctx, cron, plan.Create)
	if err == nil {
		c.Events.Eventf(cron, corev1.EventTypeNormal, "SuccessfulCreate", "Created job %s", created.Name)
		plan.Started(created)
		return nil
	}
	if owned.UnlessNamespaceTerminating(err) == nil {
		return nil
	}
	c.Events.Eventf(cron, corev1.EventTypeWarning, "FailedCreate", "Error creating job: %v", err)
	return fmt.Errorf("create Job %s: %w", plan.Create.Name, err)
}
