package main

import "fmt"

// The digits are bounded so that every match decodes, and fits 32 bits as seconds.
const durationPattern = `^([0-9]{1,5}([.][0-9]{1,3})?h)?([0-9]{1,7}([.][0-9]{1,3})?m)?([0-9]{1,9}([.][0-9]{1,3})?s)?$`

func isDuration(field string) string {
	return fmt.Sprintf("(%s != '' && %[1]s.matches('%s'))", field, durationPattern)
}

func duration(field *schema) {
	field.MaxLength = new(int64(40))
	rule(field, "", "must be a duration such as 90s, 10m or 1h30m, with at most 99999 hours; write a day as 24h", isDuration("self"))
}

func positiveDuration(field *schema) {
	duration(field)
	rule(field, "", "must be at least 1s", "!"+isDuration("self")+" || duration(self) >= duration('1s')")
}

func resourceName(name *schema) { name.MinLength, name.MaxLength = new(int64(1)), new(int64(317)) }

func window(s *schema) {
	rule(s, ".until", "must be after from", "!has(self.from) || self.until > self.from")
}

func quotaOverride(s *schema) {
	window(s)
	edit(s.Properties["quotas"].Items.Schema, "resource", resourceName)
}

func nodeReservation(s *schema) {
	window(s)
	edit(s, "nodeSelector", labelSelector)
	queue := s.Properties["localQueues"].Items.Schema
	queue.MaxLength = new(int64(317))
	rule(queue, "", "the name of a LocalQueue is written as namespace/name", "self.matches('^[a-z0-9-]+/[a-z0-9.-]+$')")
}

func queuePolicy(s *schema) {
	for _, name := range []string{"minRunTime", "minRunTimeBeforeReclaim", "maxGracePeriod"} {
		edit(s, name, duration)
	}
	edit(s, "defaultRunTime", positiveDuration)
	edit(s, "maxRunTime", positiveDuration)
	edit(s, "aging", func(aging *schema) { edit(aging, "every", positiveDuration) })
	for _, name := range []string{"perLocalQueue", "perUser"} {
		edit(s, name, func(caps *schema) {
			edit(caps, "maxResources", func(resources *schema) { resources.MaxProperties = new(int64(64)) })
		})
	}
	edit(s, "budgets", func(budgets *schema) {
		edit(budgets.Items.Schema, "resource", resourceName)
	})
	rule(s, ".defaultRunTime", "must not exceed maxRunTime",
		"!has(self.defaultRunTime) || !has(self.maxRunTime) || !"+isDuration("self.defaultRunTime")+" || !"+isDuration("self.maxRunTime")+
			" || duration(self.defaultRunTime) <= duration(self.maxRunTime)")
}
