openapi: 3.1.0
info:
  title: Example weather service
  version: "1"
servers:
  - url: http://127.0.0.1:8765
paths:
  /v1/places:
    get:
      operationId: find_place
      summary: Find the latitude and longitude of a city.
      parameters:
        - { name: name, in: query, required: true, schema: { type: string } }
      responses:
        "200": { description: The place. }
        "404": { description: No place has that name. }
  /v1/forecast:
    get:
      operationId: get_forecast
      summary: Get the weather at a latitude and longitude.
      parameters:
        - { name: latitude, in: query, required: true, schema: { type: number, minimum: -90, maximum: 90 } }
        - { name: longitude, in: query, required: true, schema: { type: number, minimum: -180, maximum: 180 } }
        - name: current
          in: query
          description: What to report for now. By default, everything.
          explode: false
          schema:
            type: array
            items: { type: string, enum: [temperature_2m, wind_speed_10m, precipitation] }
      responses:
        "200": { description: The weather. }
