Delivery = DeliveryFailure = deliver = deliveries = None
