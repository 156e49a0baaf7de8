package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/workload"
)

// siteFiller stores a site in a cluster.
type siteFiller struct {
	*site
	driver *driver
	client versioned.Interface
	users  []kubernetes.Interface
	// member is a token with the role sluice-batch-user in the first team's namespace.
	member string

	records, nodes int
	// The rest is about the first team: how many jobs it has, which of those have pods, and one job in each state.
	ownJobs        int
	withPods       map[string]bool
	waiting        struct{ job, workload string }
	admitted, gone string
}

func newSiteFiller(ctx context.Context, d *driver, seed uint64) (*siteFiller, error) {
	client, err := versioned.NewForConfig(d.cluster.Config)
	if err != nil {
		return nil, err
	}
	s := &siteFiller{site: newSite(seed), driver: d, client: client, withPods: map[string]bool{}}
	var problems []error
	note := func(_ any, err error) { problems = append(problems, err) }
	for i := range siteUsers {
		config := rest.CopyConfig(d.cluster.Config)
		config.Impersonate = rest.ImpersonationConfig{UserName: userName(i), Groups: []string{"system:masters"}}
		user, err := kubernetes.NewForConfig(config)
		s.users, problems = append(s.users, user), append(problems, err)
	}
	flavors, classes := siteFlavorsAndClasses()
	for _, flavor := range flavors {
		note(d.queues.ResourceFlavors().Create(ctx, flavor, metav1.CreateOptions{}))
	}
	for _, class := range classes {
		note(d.queues.WorkloadPriorityClasses().Create(ctx, class, metav1.CreateOptions{}))
	}
	kube, account := d.cluster.Client, metav1.ObjectMeta{Name: "default"}
	for team := range siteTeams {
		note(kube.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: teamName(team)}}, metav1.CreateOptions{}))
	}
	note(kube.CoreV1().ServiceAccounts(teamName(0)).Create(ctx, &corev1.ServiceAccount{ObjectMeta: account}, metav1.CreateOptions{}))
	note(kube.RbacV1().RoleBindings(teamName(0)).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: account, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "sluice-batch-user"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: teamName(0), Name: account.Name}},
	}, metav1.CreateOptions{}))
	config, err := d.cluster.ConfigFor(ctx, teamName(0), account.Name)
	if err := errors.Join(append(problems, err)...); err != nil {
		return nil, err
	}
	s.member = config.BearerToken
	return s, nil
}

// growTo adds queues with their jobs and their past, and returns once the operator is at rest.
func (s *siteFiller) growTo(ctx context.Context, queues, jobs, records int) error {
	first := s.queues
	// Whatever the scale, some jobs of each new queue wait.
	queues = max(queues, first+2)
	jobs = max(jobs, s.jobs+(queues-first)*12)
	if err := s.addQueues(ctx, queues-first, max((records-s.records)/(queues-first), 1)); err != nil {
		return err
	}
	added, users := make([]*batchv1.Job, jobs-s.jobs), make([]kubernetes.Interface, jobs-s.jobs)
	for i := range added {
		added[i], users[i] = s.nextJob(first+s.random.IntN(queues-first)), oneOf(s.site, s.users...)
	}
	err := inParallel(ctx, len(added), submitters, func(ctx context.Context, i int) error {
		_, err := users[i].BatchV1().Jobs(added[i].Namespace).Create(ctx, added[i], metav1.CreateOptions{})
		return err
	})
	if err != nil {
		return err
	}
	if _, err := s.driver.awaitRest(ctx); err != nil {
		return err
	}
	if err := errors.Join(s.addPods(ctx), s.findWaiting(ctx)); err != nil {
		return err
	}
	_, err = s.driver.awaitRest(ctx)
	return err
}

// growNodesTo adds nodes with eight GPUs each.
func (s *siteFiller) growNodesTo(ctx context.Context, nodes int) error {
	first := s.nodes
	s.nodes = max(nodes, first)
	room := corev1.ResourceList{siteGPU: cpus(8), corev1.ResourceCPU: cpus(128), corev1.ResourceMemory: gibibytes(1024), corev1.ResourcePods: cpus(110)}
	return inParallel(ctx, s.nodes-first, submitters, func(ctx context.Context, i int) error {
		name := hostName(first + i)
		return s.driver.addNode(ctx, name, room, map[string]string{corev1.LabelHostname: name})
	})
}

func (s *siteFiller) addQueues(ctx context.Context, count, recordsOfEach int) error {
	var writes []func(context.Context) error
	for range count {
		past, err := s.pastOf(s.queues, recordsOfEach, time.Now())
		if err != nil {
			return err
		}
		cq, lq := s.nextQueue()
		s.records += recordsOfEach
		if lq.Namespace == teamName(0) {
			s.gone = past.latest
		}
		writes = append(writes, func(ctx context.Context) error {
			var problems []error
			note := func(_ any, err error) { problems = append(problems, err) }
			for _, page := range past.pages {
				note(s.client.SluiceV1alpha1().UsagePages(lq.Namespace).Create(ctx, page, metav1.CreateOptions{}))
			}
			note(s.client.SluiceV1alpha1().UsageLedgers(lq.Namespace).Create(ctx, past.ledger, metav1.CreateOptions{}))
			note(s.driver.queues.ClusterQueues().Create(ctx, cq, metav1.CreateOptions{}))
			note(s.driver.queues.LocalQueues(lq.Namespace).Create(ctx, lq, metav1.CreateOptions{}))
			return errors.Join(problems...)
		})
	}
	return inParallel(ctx, len(writes), submitters, func(ctx context.Context, i int) error { return writes[i](ctx) })
}

// addPods plays the Job controller for the first team.
func (s *siteFiller) addPods(ctx context.Context) error {
	kube := s.driver.cluster.Client
	jobs, err := kube.BatchV1().Jobs(teamName(0)).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	s.ownJobs = len(jobs.Items)
	var pods []*corev1.Pod
	for i := range jobs.Items {
		if job := &jobs.Items[i]; !*job.Spec.Suspend && !s.withPods[job.Name] {
			s.withPods[job.Name], s.admitted = true, job.Name
			for n := range *job.Spec.Parallelism {
				pod := &corev1.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec}
				pod.Name = fmt.Sprint(job.Name, "-", n)
				pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
				pods = append(pods, pod)
			}
		}
	}
	return inParallel(ctx, len(pods), submitters, func(ctx context.Context, i int) error {
		_, err := kube.CoreV1().Pods(teamName(0)).Create(ctx, pods[i], metav1.CreateOptions{})
		return err
	})
}

// findWaiting notes the last of the first team's jobs that wait.
func (s *siteFiller) findWaiting(ctx context.Context) error {
	list, err := s.driver.queues.Workloads(teamName(0)).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := len(list.Items) - 1; i >= 0; i-- {
		if wl := &list.Items[i]; !workload.HasQuota(wl) {
			s.waiting.job, s.waiting.workload = wl.OwnerReferences[0].Name, wl.Name
			return nil
		}
	}
	return fmt.Errorf("no job of %s waits: try another -seed", teamName(0))
}
