# Aspects that `general` lacks, with example words. A language model wrote the lists after reading
# the words that correlate most with each label in the training split. The most typical come first.
asap:
  Location#Transportation: [交通, 地铁, 公交, 车站, 便利]
  Location#Downtown: [商圈, 广场, 万达, 商场, 市中心]
  Location#Easy_to_find: [好找, 难找, 显眼, 醒目, 找到]
  Service#Queue: [排队, 等位, 拿号, 排号, 排了]
  Service#Parking: [停车, 车位, 停车场, 车库, 开车]
  Service#Timely: [上菜, 催菜, 速度, 催了, 才上]
  Price#Cost_effective: [性价比, 划算, 实惠, 超值, 价廉]
  Price#Discount: [折扣, 团购, 优惠, 活动, 代金券]
  Ambience#Decoration: [装修, 风格, 装潢, 布置, 灯光]
  Ambience#Noise: [噪音, 安静, 吵, 嘈杂, 音乐]
  Ambience#Space: [空间, 宽敞, 拥挤, 店面, 座位]
cosmetics:
  功效: [功效, 效果, 补水, 保湿, 遮瑕]
  成分: [成分, 精华, 酒精, 香精, 添加]
