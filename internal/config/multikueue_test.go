package config

import "testing"

const (
	profilesOn = header + "featureGates: {MultiKueueClusterProfile: true}\n"
	provider   = "{name: cloud, execConfig: {apiVersion: client.authentication.k8s.io/v1, command: /login, interactiveMode: Never}}"
)

func TestAccessProvidersAreTakenUnderEitherNameAndOnlyWithTheirGate(t *testing.T) {
	for _, name := range []string{"accessProviders", "credentialsProviders"} {
		section := "multiKueue: {clusterProfile: {" + name + ": [" + provider + "]}}"
		s := load(t, printed(t, load(t, profilesOn+section)))
		expectNotices(t, s)
		if got := s.MultiKueue.AccessProviders(); len(got) != 1 || got[0].ExecConfig.Command != "/login" {
			t.Errorf("%s gave %+v", name, got)
		}
		s = load(t, header+section)
		expectNotices(t, s, "multiKueue.clusterProfile")
		if got := s.MultiKueue.AccessProviders(); len(got) > 0 {
			t.Errorf("without the gate, %s gave %+v", name, got)
		}
	}
	expectNotices(t, load(t, profilesOn), "featureGates[MultiKueueClusterProfile]")
}

func TestABadAccessProviderIsNamed(t *testing.T) {
	for section, want := range map[string][]string{
		"accessProviders: [{execConfig: {env: [{value: a}], interactiveMode: never}}]": {
			"accessProviders[0].name", "[0].execConfig.command", "[0].execConfig.apiVersion", "[0].execConfig.env[0].name", "[0].execConfig.interactiveMode",
		},
		"credentialsProviders: [{name: a, execConfig: {comand: a}}]":                    {`unknown field "multiKueue.clusterProfile.credentialsProviders[0].execConfig.comand"`},
		"accessProviders: [" + provider + "], credentialsProviders: [" + provider + "]": {"give only one of them"},
	} {
		_, err := tryLoad(t, profilesOn+"multiKueue: {clusterProfile: {"+section+"}}")
		expectRefusal(t, err, want...)
	}
}

func TestTheOtherGatesOfAManagerAreReportedOnlyIfNotFollowed(t *testing.T) {
	expectNotices(t, load(t, header+"featureGates: {MultiKueueReuseClientConnectionConfigForWorkers: true, MultiKueueOrchestratedPreemption: true}"))
	expectNotices(t, load(t, header+"featureGates: {MultiKueueReuseClientConnectionConfigForWorkers: false, MultiKueueManagerQuotaAutomation: true}"),
		"featureGates[MultiKueueManagerQuotaAutomation]", "featureGates[MultiKueueReuseClientConnectionConfigForWorkers]")
}
