package config

// The objects of a Kueue installation.
const (
	// KueueLease is the Lease that a running Kueue renews.
	KueueLease     = "c1f6bfd2.kueue.x-k8s.io"
	kueueNamespace = "kueue-system"
	kueueService   = "kueue-webhook-service"
	kueueSecret    = "kueue-webhook-server-cert"
)
