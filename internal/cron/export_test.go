package cron

// SetDeliveryLimits spares a test the sending of a thousand deliveries.
func (c *Jobs) SetDeliveryLimits(perMinute, active int) {
	c.lowered = deliveryLimits{perMinute, active}
}
