source:
  type: files
  path: samples/shop
  format: debezium-json
  primary-key: id
  tables.exclude: shop.public.signals

sink:
  type: paimon
  catalog.properties.warehouse: ./warehouse

transform:
  - source-table: shop.public.orders
    column: amount=DECIMAL(12, 2)
    projection: id, customer_id, amount, status, DATE_FORMAT(placed_at, 'yyyy-MM-dd') AS dt
    filter: status <> 'cancelled'
    partition-keys: dt

route:
  - source-table: shop.public.\.*
    sink-table: lake.<>
    replace-symbol: <>

pipeline:
  name: shop
